-- Reading the tail and appending in one step keeps two workers from both claiming an id, or from
-- both fixing the schema, and lets each learn its own entries right after everybody else's.
local position, token, now = tonumber(ARGV[1]), ARGV[2], ARGV[3]
local meta = call('HMGET', META, 'head', 'token', 'floor', 'schema', 'checkpoint')
if not meta[1] then return false end
local head, head_token, schema = tonumber(meta[1]), meta[2], tonumber(meta[4])
if not on_history(position, token, head, head_token, tonumber(meta[3])) then return false end

local tail, room = {}, REPLY_BYTES
while position + #tail < head and room > 0 do
  for _, entry in ipairs(read_entries(position + #tail + 1, 8)) do
    tail[#tail + 1] = {entry.token, entry.data, entry.blob, entry.size}
    room = room - entry.size - ROW_OVERHEAD
  end
end
if position + #tail < head then return {tonumber(meta[5]), tail} end

local first_head = head
local pending_bytes, mark_bytes, log_bytes, blob_bytes = 0, 0, 0, 0

-- One command for many keys costs far less than one for each, but `unpack` fails at 8,000 values.
local function call_for_all(command, key, values)
  for from = 1, #values, 2000 do
    call(command, key, unpack(values, from, math.min(from + 1999, #values)))
  end
end

local stores, ordered, unordered, marked

local function put(key, stored, is_pending, old)
  if old == nil then old = call('HGET', SLOTS, key) end
  if old and old:sub(1, 8) == PENDING then
    pending_bytes = pending_bytes - slot_bytes(key, old)
    if not is_pending then unordered[#unordered + 1] = key end
  elseif old then
    mark_bytes = mark_bytes - slot_bytes(key, old)
  end
  local n = #stores
  stores[n + 1], stores[n + 2] = key, stored
  if is_pending then
    pending_bytes = pending_bytes + slot_bytes(key, stored)
    n = #ordered
    ordered[n + 1], ordered[n + 2] = now, key
  else
    mark_bytes = mark_bytes + slot_bytes(key, stored)
    marked[#marked + 1] = struct.pack('>dd', head, now) .. key
  end
end

local lengths, joined = ARGV[4], ARGV[5]
local parts, offset = {}, 1
for i = 1, #lengths / 4 do
  local length = struct.unpack('>I', lengths, 4 * i - 3)
  parts[i] = joined:sub(offset, offset + length - 1)
  offset = offset + length
end

-- A result is the position of the entry (0 for none), or else the keys checked and the slots found.
local results, at, value_at = {}, 1, 6
room = REPLY_BYTES
while at <= #parts do
  local strict, is_schema, guarded, expects, pendings, marks, size = struct.unpack('>BBBIIII', parts[at])
  local new_token, blob, data = parts[at + 1], parts[at + 2], ''
  at = at + 3
  if size > 0 and blob == '' then data, value_at = ARGV[value_at], value_at + 1 end
  local holds = not (strict == 1 and first_head > position)
    and not (is_schema + guarded > 0 and schema > position)
    and (blob == '' or staged_size(blob) == size)
  local result, seen = {0}, {}
  for i = at, at + 2 * expects - 1, 2 do
    if room <= 0 then
      holds = false
      break
    end
    local key = parts[i]
    local stored = call('HGET', SLOTS, key)
    seen[key] = stored
    result[1] = result[1] + 1
    if (stored and stored:sub(9, 8 + TAG_BYTES) or '') ~= parts[i + 1] then
      holds = false
      result[#result + 1] = key
      result[#result + 1] = stored or ''
      room = room - (stored and #stored or 0)
    end
  end
  at = at + 2 * expects
  if holds then
    result = 0
    if size > 0 then
      head = head + 1
      call('XADD', LOG, head .. '-0', 't', new_token, 'p', head_token, 'd', data, 'b', blob, 's', size)
      head_token, result = new_token, head
      log_bytes = log_bytes + size + ROW_OVERHEAD
      if is_schema == 1 then schema = head end
      if blob ~= '' then
        call('HDEL', STAGED, blob)
        blob_bytes = blob_bytes - size
      end
    end
    stores, ordered, unordered, marked = {}, {}, {}, {}
    for i = 0, pendings - 1 do
      put(parts[at + i], ARGV[value_at + i], true, seen[parts[at + i]])
    end
    local place = struct.pack('>d', head)
    for i = at + pendings, at + pendings + 2 * marks - 1, 2 do
      put(parts[i], place .. parts[i + 1], false, seen[parts[i]])
    end
    call_for_all('HSET', SLOTS, stores)
    call_for_all('ZADD', ORDER, ordered)
    call_for_all('ZREM', ORDER, unordered)
    call_for_all('RPUSH', MARKED, marked)
  end
  at, value_at = at + pendings + 2 * marks, value_at + pendings
  results[#results + 1] = result
end

if head > first_head then call('HSET', META, 'head', head, 'token', head_token, 'schema', schema) end
count('pending_bytes', pending_bytes)
count('mark_bytes', mark_bytes)
count('log_bytes', log_bytes)
count('blob_bytes', blob_bytes)
return {tonumber(meta[5]), tail, results}
