-- KEYS: the record. ARGV: whether to give it however large it is.
local record = read(KEYS[1])
return { now, record and ARGV[1] == '1' and redis.call('GET', KEYS[1]) or shown(record) }
