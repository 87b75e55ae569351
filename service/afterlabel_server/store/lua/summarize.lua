-- A slow worker must not overwrite later figures, nor give them to a model that was made again.
local meta = call('HMGET', META, 'origin', 'summary_at')
if meta[1] == ARGV[1] and tonumber(ARGV[2]) >= (tonumber(meta[2]) or 0) then
  call('HSET', META, 'summary_at', ARGV[2], 'summary', ARGV[3])
end
