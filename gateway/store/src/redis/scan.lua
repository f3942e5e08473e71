-- KEYS: any name in the partition, to reach its node.
-- ARGV: the cursor, the pattern, the number of records, and the bytes that end a page.
local cursor, size, room, rows = ARGV[1], tonumber(ARGV[3]), tonumber(ARGV[4]), {}
-- Most names may not match: look further than `size`, but never hold Redis for long. The steps are
-- small, since a step can't be cut short.
local STEP = math.min(size, 16)
for _ = 1, math.ceil(2000 / STEP) do
  local page = redis.call('SCAN', cursor, 'MATCH', ARGV[2], 'COUNT', STEP, 'TYPE', 'string')
  cursor = page[1]
  for _, name in ipairs(page[2]) do
    local record = read(name)
    if record then
      rows[#rows + 1] = { key_of(name), shown(record) }
      room = room - record.length
    end
  end
  if cursor == '0' or #rows >= size or room <= 0 then break end
end
return { now, cursor, rows }
