-- Another worker may have trimmed the log up to this checkpoint since the caller chose it.
local blob = ARGV[1]
local checkpoint = call('HGET', CHECKPOINTS, blob)
if checkpoint then
  local position, size = struct.unpack('>dd', checkpoint)
  if position > 0 and position == tonumber(call('HGET', META, 'floor')) then return end
  call('HDEL', CHECKPOINTS, blob)
  throw_away(blob, size)
elseif staged_size(blob) then
  throw_away(blob, staged_size(blob))
end
