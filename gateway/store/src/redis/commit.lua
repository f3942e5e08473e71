-- KEYS: the checked record; then for each write its record, active queue and parked queue.
-- ARGV: what is expected, the version; then for each write its fate (-1 deletes), whether its time
-- counts from now, its time, its value.
local expect, version = ARGV[1], ARGV[2]
local current = read(KEYS[1])
local found = current and current.version or 'absent'
if found == version then return { 1, now, false } end
if expect ~= 'anything' and expect ~= found then
  return { 0, now, current and current.bytes or false }
end

for index = 0, (#KEYS - 1) / 3 - 1 do
  local k, a = 2 + index * 3, 3 + index * 4
  local name, fate = KEYS[k], tonumber(ARGV[a])
  local time = ARGV[a + 1] * now + ARGV[a + 2]
  local old = current
  if name ~= KEYS[1] then old = read(name) end
  -- A full Redis refuses only a script's first write, so the record goes before its queues.
  if fate < 0 then redis.call('DEL', name) else write(name, version, fate, time, ARGV[a + 3]) end
  -- The fates 2 and 3 are the two queues.
  if old and old.fate > EXPIRE and old.fate ~= fate then
    redis.call('ZREM', KEYS[k + old.fate - 1], key_of(name))
  end
  if fate > EXPIRE then redis.call('ZADD', KEYS[k + fate - 1], digits(time), key_of(name)) end
end
return { 1, now, false }
