-- Of two callers that make the same model at once, the second gets the first one's spec.
local spec = call('HGET', META, 'spec')
if spec then return spec end
call('HSET', META, 'origin', ARGV[1], 'token', ARGV[1], 'spec', ARGV[2],
  'head', 0, 'floor', 0, 'schema', 0, 'checkpoint', 0)
return false
