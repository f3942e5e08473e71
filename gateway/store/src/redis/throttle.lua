-- KEYS: the buckets; each holds the microsecond when it will be full again, and the interval that it
-- was counted with (see gcra.rs). One that an earlier release wrote has only the first.
-- ARGV: whether to take from them; then for each its interval, its capacity, whether it binds.
local backlogs, fits, is_rescaled, admitted = {}, {}, {}, ARGV[1] == '1'
for index, name in ipairs(KEYS) do
  local interval, capacity = tonumber(ARGV[index * 3 - 1]), tonumber(ARGV[index * 3])
  local bucket = read(name)
  local full_at, was = string.match(bucket and string.sub(bucket.bytes, bucket.rest) or '', '(%d+) ?(%d*)')
  local owed = math.max((tonumber(full_at) or 0) - micros, 0)
  backlogs[index] = math.min(math.floor(owed * (interval / (tonumber(was) or interval))), capacity)
  is_rescaled[index] = backlogs[index] ~= owed
  fits[index] = backlogs[index] + interval <= capacity
  if not fits[index] and ARGV[index * 3 + 1] == '1' then admitted = false end
end

for index, name in ipairs(KEYS) do
  local takes, interval = admitted and fits[index], ARGV[index * 3 - 1]
  if takes or is_rescaled[index] then
    local full_at = micros + backlogs[index] + (takes and interval or 0)
    write(name, string.rep('\0', 16), EXPIRE, math.ceil(full_at / 1000), digits(full_at) .. ' ' .. interval)
  end
end
return backlogs, admitted
