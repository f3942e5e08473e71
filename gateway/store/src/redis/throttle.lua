-- A bucket holds the microsecond when it will be full again, and the interval that it was counted with
-- (see gcra.rs). One that an earlier release wrote has only the first.
local NO_VERSION = string.rep('\0', 16)

-- By name, the buckets that this script has changed.
local levels = {}

local function read_level(name)
  local level = levels[name]
  if level then return level.full_at, level.interval end
  local bucket = read(name)
  if not bucket then return 0 end
  local full_at, interval = string.match(bucket.bytes, '(%d+) ?(%d*)', bucket.rest)
  return tonumber(full_at) or 0, tonumber(interval)
end

local function write_level(name, full_at, interval)
  write(name, NO_VERSION, EXPIRE, math.ceil(full_at / 1000), digits(full_at) .. ' ' .. digits(interval))
end

-- The first change is written at once, since Redis may refuse it. It can't refuse the later ones, so
-- they wait for `write_levels`.
local function set_level(name, full_at, interval)
  local level = levels[name]
  if level then
    level.full_at, level.interval, level.is_unwritten = full_at, interval, true
  else
    write_level(name, full_at, interval)
    levels[name] = { full_at = full_at, interval = interval }
  end
end

local function write_levels()
  for name, level in pairs(levels) do
    if level.is_unwritten then write_level(name, level.full_at, level.interval) end
  end
end

-- What `throttle` has found for each bucket. New tables for each errand would cost Redis time.
local intervals, fits, is_rescaled = {}, {}, {}

-- Its keys: the buckets.
-- Its part of the head: whether to take from them; then for each its interval, its capacity, whether it binds.
-- Adds their backlogs to `reply`, and returns whether it has taken from them.
local function throttle(errand, reply)
  local takes, at = struct.unpack('B', errand.head, errand.at)
  local is_admitted, keys_before, replies_before = takes == 1, errand.keys_before, #reply
  for index = 1, errand.buckets do
    local interval, capacity, binds
    interval, capacity, binds, at = struct.unpack('>I8I8B', errand.head, at)
    local full_at, was = read_level(KEYS[keys_before + index])
    local owed = math.max(full_at - micros, 0)
    local backlog = math.min(math.floor(owed * (interval / (was or interval))), capacity)
    reply[replies_before + index], intervals[index] = backlog, interval
    fits[index], is_rescaled[index] = backlog + interval <= capacity, backlog ~= owed
    if not fits[index] and binds == 1 then is_admitted = false end
  end
  for index = 1, errand.buckets do
    local cost = is_admitted and fits[index] and intervals[index]
    if cost or is_rescaled[index] then
      local backlog = reply[replies_before + index] + (cost or 0)
      set_level(KEYS[keys_before + index], micros + backlog, intervals[index])
    end
  end
  errand.at = at
  return is_admitted
end
