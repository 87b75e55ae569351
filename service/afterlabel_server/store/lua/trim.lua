-- Another worker may have discarded this checkpoint since the caller chose it.
local checkpoint = call('HGET', CHECKPOINTS, ARGV[1])
if not checkpoint then return end
local floor = struct.unpack('>d', checkpoint)
call('HSET', META, 'floor', floor)
local all = call('HGETALL', CHECKPOINTS)
for i = 1, #all, 2 do
  local position, size = struct.unpack('>dd', all[i + 1])
  if position < floor then
    call('HDEL', CHECKPOINTS, all[i])
    throw_away(all[i], size)
  end
end
