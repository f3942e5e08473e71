-- KEYS: one queue in each partition.
-- ARGV: whether to list what is not due yet, the time and the key to go on after, the limit.
-- The reply: the time, whether the limit was reached, and each record with its key.
local last = ARGV[1] == '1' and '+inf' or digits(now)
local after_time, after_key, limit = tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])

local entries = {}

-- Keeps a page's worth. Nothing later than its last record can be among the first, so the other
-- partitions are asked for less and less.
local function prune()
  table.sort(entries, function(a, b)
    return a.time < b.time or (a.time == b.time and a.key < b.key)
  end)
  for index = #entries, limit + 1, -1 do entries[index] = nil end
  if limit > 0 and #entries == limit then last = digits(entries[limit].time) end
end

for _, queue in ipairs(KEYS) do
  local ties = after_key == '' and 0 or redis.call('ZCOUNT', queue, ARGV[2], ARGV[2])
  local found = redis.call('ZRANGEBYSCORE', queue, ARGV[2], last, 'WITHSCORES', 'LIMIT', 0, limit + ties)
  for index = 1, #found, 2 do
    local key, time = found[index], tonumber(found[index + 1])
    if time > after_time or key > after_key then
      entries[#entries + 1] = { time = time, key = key, queue = queue }
    end
  end
  if #entries >= limit * 2 then prune() end
end
prune()

local rows = {}
for _, entry in ipairs(entries) do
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
return { now, #entries == limit, rows }
