-- KEYS: the checked record; then for each write its record, active queue and parked queue; then the
-- partition's marker, if that is checked.
-- ARGV: what is expected, the version, the terms; then for each write its fate (-1 deletes), whether
-- its time counts from now, its time, its value.
-- The terms are 'claim', 'finish', 'refuse', '', or the version that a claim's marker must have.
local APPLIED, CONFLICT, REFUSED = 1, 0, 2
local expect, version, terms = ARGV[1], ARGV[2], ARGV[3]
local writes = (#ARGV - 3) / 4
local current = read(KEYS[1])
local found = current and current.version or 'absent'
if found == version then
  -- WAIT covers only what this connection has written, and the first try may have been on another.
  if terms ~= '' and terms ~= 'finish' then
    redis.call('SET', KEYS[1], redis.call('GET', KEYS[1]), 'KEEPTTL')
  end
  return { APPLIED, now, false }
end
if expect ~= 'anything' and expect ~= found then return { CONFLICT, now, shown(current) } end
if terms == 'refuse' then return { REFUSED, now, false } end
if #KEYS > 1 + writes * 3 then
  local marker = read(KEYS[#KEYS])
  if not marker or marker.version ~= terms then return { REFUSED, now, false } end
end
-- A full Redis refuses only a script's first write, and never a removal. So what has begun can end.
if terms == 'finish' then redis.call('ZREM', KEYS[3], '') end

for index = 0, writes - 1 do
  local k, a = 2 + index * 3, 4 + index * 4
  local name, fate = KEYS[k], tonumber(ARGV[a])
  local time = ARGV[a + 1] * now + ARGV[a + 2]
  local old = current
  if name ~= KEYS[1] then old = read(name) end
  -- The record goes before its queues, so that a full Redis refuses all or nothing.
  if fate < 0 then redis.call('DEL', name) else write(name, version, fate, time, ARGV[a + 3]) end
  -- The fates 2 and 3 are the two queues.
  if old and old.fate > EXPIRE and old.fate ~= fate then
    redis.call('ZREM', KEYS[k + old.fate - 1], key_of(name))
  end
  if fate > EXPIRE then redis.call('ZADD', KEYS[k + fate - 1], digits(time), key_of(name)) end
end
return { APPLIED, now, false }
