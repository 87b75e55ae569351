-- One script, so that the floor and the checkpoints belong to the same moment.
return {
  call('HGETALL', META),
  call('HGETALL', CHECKPOINTS),
  call('ZCARD', ORDER),
  call('ZRANGE', ORDER, 0, 0, 'WITHSCORES')[2],
}
