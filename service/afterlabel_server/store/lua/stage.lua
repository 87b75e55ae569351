-- A chunk that arrives after its model was deleted must not leave a key behind.
local blob, index, chunk, now = unpack(ARGV)
if call('EXISTS', META) == 0 then return end
local size = staged_size(blob) or 0
-- Chunks count only in order, so a blob that lost one is never whole.
if size ~= index * CHUNK_BYTES then return end
call('HSET', CHUNKS, blob .. ':' .. index, chunk)
call('HSET', STAGED, blob, struct.pack('>dd', size + #chunk, now))
count('blob_bytes', #chunk)
