-- store.lua: the remote tier of the tensor store.
local EXPIRIES, SIZES, HEADS = P .. 'tensors', P .. 'tensor-sizes', P .. 'tensor-heads'

function ops.remove(id)
  local bytes = call('HGET', SIZES, id)
  if not bytes then return 0 end
  call('ZREM', EXPIRIES, id)
  call('UNLINK', P .. 'tensor:' .. id)
  total('store_bytes', 0 - bytes)
  call('HDEL', SIZES, id)
  call('HDEL', HEADS, id)
  return 1
end

function ops.put(id, head, last, bytes, life, most, most_bytes)
  local key = P .. 'tensor:' .. id
  local held = tonumber(call('HGET', P .. 'totals', 'store_bytes') or 0)
  if call('ZCARD', EXPIRIES) >= tonumber(most) or held + bytes > tonumber(most_bytes) then
    return call('UNLINK', key) * 0
  end
  call('RPUSH', key, last)
  call('PEXPIRE', key, life)
  total('store_bytes', bytes)
  call('HSET', SIZES, id, bytes)
  call('HSET', HEADS, id, head)
  return call('ZADD', EXPIRIES, now + life, id)
end

function ops.get(id)
  local key, expiry = P .. 'tensor:' .. id, call('ZSCORE', EXPIRIES, id)
  return expiry and {id, call('HGET', HEADS, id), expiry - now, value(key)}
end

function ops.list()
  local all, pairs = {}, call('ZRANGE', EXPIRIES, 0, -1, 'WITHSCORES')
  for i = 1, #pairs, 2 do all[#all + 1] = {pairs[i], call('HGET', HEADS, pairs[i]), pairs[i + 1] - now} end
  return all
end

for _, id in ipairs(call('ZRANGEBYSCORE', EXPIRIES, '-inf', now)) do ops.remove(id) end
