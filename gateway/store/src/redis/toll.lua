-- Runs throttle.lua, and then commit.lua unless a bucket has refused. Both are functions here.
-- KEYS and ARGV: those of the commit, then those of the throttle. The last argument counts the buckets.
local THROTTLED, buckets = 3, tonumber(ARGV[#ARGV])
local keys, args = #KEYS - buckets, #ARGV - 2 - buckets * 3
local backlogs, admitted = throttle({ unpack(KEYS, keys + 1) }, { unpack(ARGV, args + 1, #ARGV - 1) })
local reply = { THROTTLED, now, false }
if admitted then reply = commit({ unpack(KEYS, 1, keys) }, { unpack(ARGV, 1, args) }) end
reply[4] = backlogs
return reply
