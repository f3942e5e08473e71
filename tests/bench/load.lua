-- wrk's script. Its arguments are a file of requests, each ended by a zero byte, and a name for the
-- run. The requests are sent in turn, with UNIQUE replaced by a value that never repeats.
local requests, run, sent = {}, nil, 0

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for text in file:read("*a"):gmatch("(%Z+)%z") do
    local before, after = text:match("^(.-)UNIQUE(.*)$")
    requests[#requests + 1] = { before or text, after }
  end
  file:close()
  run = args[2]
end

function request()
  sent = sent + 1
  local parts = requests[sent % #requests + 1]
  if not parts[2] then return parts[1] end
  return parts[1] .. run .. sent .. parts[2]
end

function done(summary, latency)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format(
    '{"requests":%d,"seconds":%f,"failures":%d,"p99_ms":%f,"slowest_ms":%f}',
    summary.requests, summary.duration / 1e6, failures, latency:percentile(99) / 1e3, latency.max / 1e3
  ))
end
