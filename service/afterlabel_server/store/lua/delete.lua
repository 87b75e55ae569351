-- All keys go at once, so a model made again never meets a part of the old one.
local origin = call('HGET', META, 'origin')
call('UNLINK', unpack(KEYS))
return origin
