-- A script, like every other call, so that it runs on the model's primary.
return call('ZRANDMEMBER', ORDER, ARGV[1])
