-- Runs each command that the other scripts need, and leaves nothing behind. KEYS: an unused name.
local name = KEYS[1]
-- First a removal, so that it passes on a full Redis too.
redis.call('DEL', name)
redis.call('SET', name, '', 'PXAT', digits(now + 1000))
redis.call('GET', name)
redis.call('MGET', name)
-- Without GETRANGE, as in an ACL for the first release, STRLEN is not needed either.
if type(redis.pcall('GETRANGE', name, 0, 0)) == 'string' then redis.call('STRLEN', name) end
redis.call('DEL', name)
redis.call('ZADD', name, 0, '')
local is_allowed, refusal = pcall(function()
  redis.call('ZCOUNT', name, 0, 0)
  redis.call('ZRANGEBYSCORE', name, 0, 0)
  redis.call('ZREM', name, '')
  redis.call('SCAN', 0, 'COUNT', 1)
end)
redis.call('DEL', name)
if not is_allowed then error(refusal) end
