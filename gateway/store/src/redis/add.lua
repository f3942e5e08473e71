-- KEYS: the counter, the operation.
-- ARGV: the version, the amount or 'revoke', the limit, a new counter's life (-1: no end), how long
-- to remember the operation (0: as long as the counter).
local MAX = 2 ^ 53 - 1
local version, amount = ARGV[1], tonumber(ARGV[2])
local limit, ttl, memory = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])

local function number(record)
  if not record then return 0 end
  local text = string.sub(record.bytes, record.rest)
  local value = tonumber(text)
  if value and math.abs(value) <= MAX and digits(value) == text then return value end
end

local counter, earlier = read(KEYS[1]), read(KEYS[2])
local total, added = number(counter), number(earlier)
if not total or not added then return { 'other', 0 } end
if amount and earlier then return { 'total', total } end

local fate, time = KEEP, 0
if counter then
  fate, time = counter.fate, counter.time
elseif ttl >= 0 then
  fate, time = EXPIRE, now + ttl
end

-- A counter with another end is of another window, however the first one went.
local is_same_window = counter and earlier and earlier.fate == fate and earlier.time == time
local change = amount or (is_same_window and -added or 0)
local raised = total + change
if (change > 0 and raised > limit) or raised < -MAX then return { 'over', total } end
if amount or change ~= 0 then write(KEYS[1], version, fate, time, digits(raised)) end
if memory > 0 then fate, time = EXPIRE, now + memory end
write(KEYS[2], version, fate, time, digits(amount or 0))
return { 'total', raised }
