-- KEYS: the buckets; each holds the microsecond when it will be full again (see gcra.rs).
-- ARGV: whether to take from them; then for each its interval, its capacity, whether it binds.
local backlogs, fits, admitted = {}, {}, ARGV[1] == '1'
for index, name in ipairs(KEYS) do
  local interval, capacity = tonumber(ARGV[index * 3 - 1]), tonumber(ARGV[index * 3])
  local bucket = read(name)
  local full_at = bucket and tonumber(string.sub(bucket.bytes, bucket.rest)) or 0
  backlogs[index] = math.min(math.max(full_at - micros, 0), capacity)
  fits[index] = backlogs[index] + interval <= capacity
  if not fits[index] and ARGV[index * 3 + 1] == '1' then admitted = false end
end

for index, name in ipairs(KEYS) do
  local takes = admitted and fits[index]
  -- A backlog at the cap may have been cut to it, after a reload made the limit looser.
  if takes or backlogs[index] == tonumber(ARGV[index * 3]) then
    local full_at = micros + backlogs[index] + (takes and ARGV[index * 3 - 1] or 0)
    write(name, string.rep('\0', 16), EXPIRE, math.ceil(full_at / 1000), digits(full_at))
  end
end
return backlogs
