-- Runs errands one after the other (see errand.rs). It follows throttle.lua and commit.lua.
-- KEYS: for each errand, those of `throttle` and then those of `commit`.
-- ARGV: for each errand, its head and then the values of its writes. A head counts the errand's keys,
-- buckets and writes, and goes on with the parts that `throttle` and `commit` read.
-- The reply: the time; then for each errand its backlogs, its result, and the record or the error that
-- was in its way.
local reply = { now }

local function run(errand)
  local is_admitted = errand.buckets == 0 or throttle(errand, reply)
  if errand.writes == 0 or not is_admitted then return UNTRIED end
  return commit(errand)
end

-- Its first word is its code, as in the error of a whole script.
local function text_of(failure)
  local text = type(failure) == 'table' and failure.err or failure
  return string.match(text, '^%u+ ') and text or 'ERR ' .. text
end

local errand = { keys_before = 0, head_index = 1 }
while ARGV[errand.head_index] do
  errand.head = ARGV[errand.head_index]
  -- `at` is how far the head has been read.
  errand.keys, errand.buckets, errand.writes, errand.at = struct.unpack('>I4I4I4', errand.head)
  local last_backlog = #reply + errand.buckets
  -- One errand's error must not end the others.
  local is_ok, result, obstacle = pcall(run, errand)
  if not is_ok then
    result, obstacle = FAILED, text_of(result)
    for index = #reply + 1, last_backlog do reply[index] = 0 end
  end
  reply[last_backlog + 1], reply[last_backlog + 2] = result, obstacle or false
  errand.keys_before = errand.keys_before + errand.keys
  errand.head_index = errand.head_index + 1 + errand.writes
end
write_levels()
return reply
