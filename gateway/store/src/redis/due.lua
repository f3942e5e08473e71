-- KEYS: one queue in each partition.
-- ARGV: whether to list what is not due yet, the time and the key to go on after, the limit.
local last = ARGV[1] == '1' and '+inf' or digits(now)
local after_time, after_key, limit = tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])

local entries = {}
for _, queue in ipairs(KEYS) do
  local ties = after_key == '' and 0 or redis.call('ZCOUNT', queue, ARGV[2], ARGV[2])
  local found = redis.call('ZRANGEBYSCORE', queue, ARGV[2], last, 'WITHSCORES', 'LIMIT', 0, limit + ties)
  for index = 1, #found, 2 do
    local key, time = found[index], tonumber(found[index + 1])
    if time > after_time or key > after_key then
      entries[#entries + 1] = { time = time, key = key, queue = queue }
    end
  end
  -- Nothing later than a full page's last record can be among the first.
  if #found == (limit + ties) * 2 then last = found[#found] end
end
table.sort(entries, function(a, b)
  return a.time < b.time or (a.time == b.time and a.key < b.key)
end)

local rows = {}
for index = 1, math.min(limit, #entries) do
  local entry = entries[index]
  local name = string.match(entry.queue, '^.*}:') .. entry.key
  local has_header, record = pcall(read, name)
  if not has_header or (record and record.fate > 3) then
    -- Damaged. Its bytes get a header, so that it can be listed and doesn't block its queue.
    local fate = tonumber(string.match(entry.queue, '}:q(%d)'))
    write(name, string.rep('\0', 16), fate, entry.time, '\0' .. redis.call('GET', name))
    record = read(name)
  end
  if record then
    rows[#rows + 1] = { entry.key, shown(record) }
  else
    -- Someone deleted the record by hand; or it is on its way from another node of a cluster, and
    -- then asking for both keys at once fails.
    redis.call('MGET', entry.queue, name)
    redis.call('ZREM', entry.queue, entry.key)
  end
end
return { now, rows }
