-- KEYS: the partition's cards by their expiry.
-- ARGV: for each card its record's key, its time, its expiry or 0, and its terms of 8 bytes each.
-- A card is a sorted set whose member is its terms, and a term's list is one of keys. No scan for
-- records meets either.
-- In a list, times are negated and keys inverted, so that Redis's rising order is the newest first.
local stem = string.match(KEYS[1], '^.*}:')
local CARD, LIST = stem .. 'c', stem .. 't'

local function take_out(key, card)
  for term in string.gmatch(card[1] or '', '........') do redis.call('ZREM', LIST .. term, key) end
  redis.call('DEL', CARD .. key)
  redis.call('ZREM', KEYS[1], key)
end

local function card_of(key)
  return redis.call('ZRANGEBYSCORE', CARD .. key, '-inf', '+inf', 'WITHSCORES')
end

for _, key in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], 0, digits(now), 'LIMIT', 0, 16 + #ARGV / 4)) do
  take_out(key, card_of(key))
end

-- What each sorted set gets, so that one command serves all the cards that share a term.
local additions = {}
local function add(name, score, key)
  local list = additions[name]
  if list then list[#list + 1], list[#list + 2] = score, key else additions[name] = { score, key } end
end

for index = 1, #ARGV, 4 do
  local key, time, expires, terms = ARGV[index], ARGV[index + 1], ARGV[index + 2], ARGV[index + 3]
  local old = card_of(key)
  if #old == 0 or tonumber(old[2]) <= tonumber(time) then
    if #old > 0 then take_out(key, old) end
    if #terms > 0 then
      redis.call('ZADD', CARD .. key, time, terms)
      local negated = '-' .. time
      for start = 1, #terms, 8 do add(LIST .. string.sub(terms, start, start + 7), negated, key) end
      if expires ~= '0' then add(KEYS[1], expires, key) end
    end
  end
end
for name, list in pairs(additions) do redis.call('ZADD', name, unpack(list)) end
return 0
