-- KEYS: any name in the partition, to reach its node. ARGV: the cursor, the pattern, the size.
local cursor, size, rows = ARGV[1], tonumber(ARGV[3]), {}
-- Most names may not match: look further than `size`, but never hold Redis for long.
for _ = 1, math.ceil(2000 / size) do
  local page = redis.call('SCAN', cursor, 'MATCH', ARGV[2], 'COUNT', size, 'TYPE', 'string')
  cursor = page[1]
  for _, name in ipairs(page[2]) do
    local record = read(name)
    if record then rows[#rows + 1] = { key_of(name), record.bytes } end
  end
  if cursor == '0' or #rows >= size then break end
end
return { now, cursor, rows }
