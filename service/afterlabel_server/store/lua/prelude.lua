-- Stands before every script. The constants of protocol.py are declared above it.
-- Redis does not roll a script back, so each one checks everything before its first write.
local META, LOG, SLOTS, ORDER, MARKED, CHUNKS, STAGED, CHECKPOINTS = unpack(KEYS)
local call = redis.call

-- A stored slot is its position as eight bytes, then its value.
local PENDING = struct.pack('>d', 0)

local function slot_bytes(key, stored)
  return 2 * #key + #stored - 8 + ROW_OVERHEAD
end

local function count(field, amount)
  if amount ~= 0 then call('HINCRBY', META, field, amount) end
end

-- An entry's fields stand in this order: token, previous token, data, blob id, size.
local function read_entries(from, limit)
  local entries = {}
  for i, raw in ipairs(call('XRANGE', LOG, from, '+', 'COUNT', limit)) do
    local f = raw[2]
    entries[i] = {id = raw[1], token = f[2], previous = f[4], data = f[6], blob = f[8], size = tonumber(f[10])}
  end
  return entries
end

-- Positions repeat after a failover or a restore, so the token decides.
local function on_history(position, token, head, head_token, floor)
  if position == head then return token == head_token end
  if position < floor or position > head then return false end
  return read_entries(position + 1, 1)[1].previous == token
end

local function staged_size(blob)
  local staged = call('HGET', STAGED, blob)
  return staged and (struct.unpack('>dd', staged))
end

-- A time of zero makes the next sweep take it.
local function throw_away(blob, size)
  call('HSET', STAGED, blob, struct.pack('>dd', size, 0))
end
