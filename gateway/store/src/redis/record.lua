-- Starts every script: the clock, and the layout of a record (see record.rs).
local HEADER, KEEP, EXPIRE = '>c16I8BI8', 0, 1
local clock = redis.call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = math.floor(micros / 1000)

-- Redis is slow to turn a number into text by itself, and so is '%.0f'.
local texts = {}
local function digits(number)
  texts[number] = texts[number] or string.format(number < 2 ^ 63 and '%d' or '%.0f', number)
  return texts[number]
end

-- Of a large record (a header and over 64 KiB, see large.rs), `bytes` is only the start.
local LARGE, LARGE_DIGITS = 65569, '65569'

local function read(name)
  local bytes = redis.pcall('GETRANGE', name, '0', LARGE_DIGITS)
  -- An ACL that was written for the first release has no GETRANGE.
  local is_cut = type(bytes) == 'string'
  if not is_cut then bytes = redis.call('GET', name) end
  if not bytes or bytes == '' then return nil end
  local version, _, fate, time, rest = struct.unpack(HEADER, bytes)
  if fate == EXPIRE and time <= now then return nil end
  local length = is_cut and #bytes > LARGE and redis.call('STRLEN', name) or #bytes
  return { bytes = bytes, length = length, version = version, fate = fate, time = time, rest = rest }
end

-- What a reply has of a record: its bytes, or only its length if it is large.
local function shown(record)
  if not record then return false end
  return record.length > LARGE and record.length or record.bytes
end

local function write(name, version, fate, time, value)
  local bytes = struct.pack(HEADER, version, now, fate, time) .. value
  if fate == EXPIRE then
    redis.call('SET', name, bytes, 'PXAT', digits(math.max(time, 1)))
  else
    redis.call('SET', name, bytes)
  end
end

-- The key in a record's name: the hex digits at its end.
local function key_of(name)
  return string.sub(name, -42)
end

