-- Chunks that arrive after their model was deleted must not leave a key behind.
local blob, index, now = ARGV[1], tonumber(ARGV[2]), ARGV[3]
if call('EXISTS', META) == 0 then return end
local size = staged_size(blob) or 0
-- Chunks count only in order, so a blob that lost one is never whole.
if size ~= index * CHUNK_BYTES then return end
local added = 0
for i = 4, #ARGV do
  call('HSET', CHUNKS, blob .. ':' .. (index + i - 4), ARGV[i])
  added = added + #ARGV[i]
end
call('HSET', STAGED, blob, struct.pack('>dd', size + added, now))
count('blob_bytes', added)
