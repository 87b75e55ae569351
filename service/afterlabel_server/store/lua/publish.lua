-- The history may have been replaced while the checkpoint was being staged.
local blob, size, position, token = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
local meta = call('HMGET', META, 'head', 'token', 'floor', 'checkpoint')
if not meta[1] or staged_size(blob) ~= size then return 0 end
if not on_history(position, token, tonumber(meta[1]), meta[2], tonumber(meta[3])) then return 0 end
call('HDEL', STAGED, blob)
call('HSET', CHECKPOINTS, blob, struct.pack('>dd', position, size) .. token)
call('HSET', META, 'checkpoint', math.max(position, tonumber(meta[4])))
return 1
