-- KEYS: any name in each partition.
-- ARGV: the term, the earliest time, the time and the key to go on before, the limit. See file.lua.
local first, last, limit = '-' .. ARGV[3], '-' .. ARGV[2], tonumber(ARGV[5])

-- Lua compares text by the server's locale.
local function is_after(key, other)
  for index = 1, #key do
    local ours, theirs = string.byte(key, index), string.byte(other, index)
    if ours ~= theirs then return ours > theirs end
  end
  return false
end

local rows = {}
for _, name in ipairs(KEYS) do
  local list = name .. 't' .. ARGV[1]
  local ties = redis.call('ZCOUNT', list, first, first)
  local found = redis.call('ZRANGEBYSCORE', list, first, last, 'WITHSCORES', 'LIMIT', 0, limit + ties)
  local count = 0
  for index = 1, #found, 2 do
    if index > ties * 2 or is_after(found[index], ARGV[4]) then
      rows[#rows + 1], count = { -found[index + 1], found[index] }, count + 1
    end
  end
  -- Nothing older than a full page's last card can be among the newest.
  if count >= limit then last = found[#found] end
end
return rows
