local record = read(KEYS[1])
return { now, record and record.bytes or false }
