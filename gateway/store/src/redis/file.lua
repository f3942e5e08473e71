-- KEYS: the partition's cards by their expiry.
-- ARGV: for each card its record's key, its time, its expiry or 0, and its terms of 8 bytes each.
-- A card is a sorted set of its terms, and a term's list one of keys. No scan for records meets either.
-- In a list, times are negated and keys inverted, so that Redis's rising order is the newest first.
local stem = string.match(KEYS[1], '^.*}:')

local function take_out(key, terms)
  for index = 1, #terms, 2 do redis.call('ZREM', stem .. 't' .. terms[index], key) end
  redis.call('DEL', stem .. 'c' .. key)
  redis.call('ZREM', KEYS[1], key)
end

local function card_of(key)
  return redis.call('ZRANGEBYSCORE', stem .. 'c' .. key, '-inf', '+inf', 'WITHSCORES')
end

for _, key in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], 0, digits(now), 'LIMIT', 0, 16 + #ARGV / 4)) do
  take_out(key, card_of(key))
end

-- What each sorted set gets, so that one command serves all the cards that share a term.
local additions = {}
local function add(name, score, member)
  local list = additions[name] or {}
  additions[name], list[#list + 1], list[#list + 2] = list, score, member
end

for index = 1, #ARGV, 4 do
  local key, time, expires, terms = ARGV[index], ARGV[index + 1], ARGV[index + 2], ARGV[index + 3]
  local old = card_of(key)
  if #old == 0 or tonumber(old[2]) <= tonumber(time) then
    if #old > 0 then take_out(key, old) end
    local card, negated = stem .. 'c' .. key, '-' .. time
    for start = 1, #terms, 8 do
      local term = string.sub(terms, start, start + 7)
      add(stem .. 't' .. term, negated, key)
      add(card, time, term)
    end
    if #terms > 0 and expires ~= '0' then add(KEYS[1], expires, key) end
  end
end
for name, list in pairs(additions) do redis.call('ZADD', name, unpack(list)) end
return 0
