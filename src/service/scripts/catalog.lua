-- catalog.lua: kernels and models, and their programs.

-- Sources of programs. One lingers after its last holder, for the requests that have just looked it up.

local function hold(source)
  call('HINCRBY', P .. 'holders', source, 1)
  call('PERSIST', P .. 'source:' .. source)
end

local function release(source)
  if call('HINCRBY', P .. 'holders', source, -1) > 0 then return end
  call('HDEL', P .. 'holders', source)
  call('PEXPIRE', P .. 'source:' .. source, LINGER)
end

function ops.put_source(source, last)
  call('RPUSH', P .. 'source:' .. source, last)
  call('PEXPIRE', P .. 'source:' .. source, HOUR)
end

function ops.get_source(source)
  return value(P .. 'source:' .. source)
end

function ops.drop_source(source)
  if call('HEXISTS', P .. 'holders', source) == 0 then call('UNLINK', P .. 'source:' .. source) end
end

function ops.missing_sources(sources)
  local missing = {}
  for _, source in ipairs(cjson.decode(sources)) do
    if call('EXISTS', P .. 'source:' .. source) == 0 then missing[#missing + 1] = source end
  end
  return missing
end

-- Kernels and models

function ops.remove(catalog, name)
  local key = P .. catalog .. ':' .. name
  local old = call('HMGET', key, 'source', 'bytes')
  if not old[1] then return 0 end
  call('DEL', key) -- first, since a Redis that is full lets a script go on once it has written
  release(old[1])
  total('kernel_bytes', 0 - old[2])
  return call('ZREM', P .. catalog, name)
end

function ops.enter(catalog, name, source, record, bytes, most, most_bytes)
  local key = P .. catalog .. ':' .. name
  local old = call('HGET', key, 'bytes')
  if not old and call('ZCARD', P .. 'kernels') + call('ZCARD', P .. 'models') >= tonumber(most) then return 'many' end
  if total('kernel_bytes', 0) + bytes - (old or 0) > tonumber(most_bytes) then return 'large' end
  local place = call('ZSCORE', P .. catalog, name) or total('entered', 1)
  ops.remove(catalog, name)
  hold(source)
  total('kernel_bytes', bytes)
  call('HSET', key, 'record', record, 'source', source, 'bytes', bytes)
  call('ZADD', P .. catalog, place, name)
  return old and 'replaced' or 'new'
end

function ops.find(catalog, name)
  return call('HMGET', P .. catalog .. ':' .. name, 'record', 'completed', 'failed', 'completed_us', 'failed_us', 'last_ms')
end

function ops.list(catalog)
  local all = {}
  for i, name in ipairs(call('ZRANGE', P .. catalog, 0, -1)) do all[i] = {name, ops.find(catalog, name)} end
  return all
end
