-- A scan returns every member that is there from its start to its end.
return call('ZSCAN', ORDER, ARGV[1], 'COUNT', ARGV[2])
