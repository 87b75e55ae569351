-- Choosing and deleting in one step spares a slot that was rewritten or labelled a moment ago.
-- Each part stops after a bounded amount, since nothing else runs on the server meanwhile.
local pending_before, pending_limit = tonumber(ARGV[1]), tonumber(ARGV[2])
local marks_before, staged_before = tonumber(ARGV[3]), tonumber(ARGV[4])
local meta = call('HMGET', META, 'floor', 'pending_bytes', 'origin')
if not meta[1] or (ARGV[5] ~= '' and ARGV[5] ~= meta[3]) then return 0 end
local floor, held = tonumber(meta[1]), tonumber(meta[2]) or 0
local more = false

local oldest = call('ZRANGE', ORDER, 0, SWEEP_ROWS - 1, 'WITHSCORES')
local freed, early, until_time = 0, 0, nil
for i = 1, #oldest, 2 do
  local key, expired = oldest[i], tonumber(oldest[i + 1]) < pending_before
  if not expired and not (pending_limit and held - freed > pending_limit) then break end
  freed = freed + 2 * #key + call('HSTRLEN', SLOTS, key) - 8 + ROW_OVERHEAD
  call('HDEL', SLOTS, key)
  call('ZREM', ORDER, key)
  if not expired then early, until_time = early + 1, tonumber(oldest[i + 1]) end
  more = i + 1 == 2 * SWEEP_ROWS
end
count('pending_bytes', -freed)
count('evicted_early', early)
if until_time then call('HSET', META, 'evicted_until', until_time) end

freed = 0
while floor > 0 and freed < REPLY_BYTES do
  local entry = read_entries('-', 1)[1]
  if not entry or tonumber(entry.id:match('%d+')) > floor then break end
  call('XDEL', LOG, entry.id)
  if entry.blob ~= '' then
    throw_away(entry.blob, entry.size)
    count('blob_bytes', entry.size)
  end
  freed = freed + entry.size + ROW_OVERHEAD
end
more = more or freed >= REPLY_BYTES
count('log_bytes', -freed)

local done = 0
freed = 0
for _, item in ipairs(floor > 0 and call('LRANGE', MARKED, 0, SWEEP_ROWS - 1) or {}) do
  local position, at = struct.unpack('>dd', item)
  if position > floor or at >= marks_before then break end
  local key = item:sub(17)
  local stored = call('HGET', SLOTS, key)
  if stored and stored:sub(1, 8) == item:sub(1, 8) then
    call('HDEL', SLOTS, key)
    freed = freed + slot_bytes(key, stored)
  end
  done = done + 1
end
if done > 0 then call('LTRIM', MARKED, done, -1) end
more = more or done == SWEEP_ROWS
count('mark_bytes', -freed)

local staged = call('HGETALL', STAGED)
for i = 1, #staged, 2 do
  local blob = staged[i]
  local size, at = struct.unpack('>dd', staged[i + 1])
  if at == 0 or at < staged_before then
    local left = math.max(0, size - REPLY_BYTES)
    left = math.ceil(left / CHUNK_BYTES) * CHUNK_BYTES
    for index = left / CHUNK_BYTES, math.ceil(size / CHUNK_BYTES) - 1 do
      call('HDEL', CHUNKS, blob .. ':' .. index)
    end
    if left > 0 then throw_away(blob, left) else call('HDEL', STAGED, blob) end
    count('blob_bytes', left - size)
    return 1
  end
end
return more and 1 or 0
