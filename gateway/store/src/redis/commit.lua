-- What can become of an errand (see errand.rs).
local CONFLICT, APPLIED, REFUSED, UNTRIED, FAILED = 0, 1, 2, 3, 4

-- Whether a removal has made sure that this script may write.
local may_write = false

-- Its keys, after the buckets: the checked record; then for each write its record, active queue and
-- parked queue; then the partition's marker, if that is checked.
-- Its part of the head: what is expected, the version, the terms; then for each write its fate (-1
-- deletes), whether its time counts from now, and its time.
-- The terms are 'claim', 'finish', 'refuse', '', or the version that a claim's marker must have.
-- Returns the result, and what is shown of the record that is in the way.
local function commit(errand)
  local expect, version, terms, at = struct.unpack('Bc0Bc0Bc0', errand.head, errand.at)
  local first = errand.keys_before + errand.buckets + 1
  local checked = KEYS[first]
  local current = read(checked)
  local found = current and current.version or 'absent'
  if found == version then
    -- WAIT covers only what this connection has written, and the first try may have been on another.
    if terms ~= '' and terms ~= 'finish' then
      redis.call('SET', checked, redis.call('GET', checked), 'KEEPTTL')
    end
    return APPLIED
  end
  if expect ~= 'anything' and expect ~= found then return CONFLICT, shown(current) end
  if terms == 'refuse' then return REFUSED end
  local last = errand.keys_before + errand.keys
  if last > first + errand.writes * 3 then
    local marker = read(KEYS[last])
    if not marker or marker.version ~= terms then return REFUSED end
  end
  -- A full Redis refuses only a script's first write, and never a removal. So what has begun can end.
  if terms == 'finish' and not may_write then may_write = redis.call('ZREM', KEYS[first + 2], '') end

  for index = 1, errand.writes do
    local place, value = first + index * 3 - 2, ARGV[errand.head_index + index]
    local fate, from_now, time
    fate, from_now, time, at = struct.unpack('>bBI8', errand.head, at)
    time = from_now * now + time
    local name, old = KEYS[place], current
    if name ~= checked then old = read(name) end
    -- The record goes before its queues, so that a full Redis refuses all or nothing.
    if fate < 0 then redis.call('DEL', name) else write(name, version, fate, time, value) end
    -- The fates 2 and 3 are the two queues.
    if old and old.fate > EXPIRE and old.fate ~= fate then
      redis.call('ZREM', KEYS[place + old.fate - 1], key_of(name))
    end
    if fate > EXPIRE then redis.call('ZADD', KEYS[place + fate - 1], digits(time), key_of(name)) end
  end
  return APPLIED
end
