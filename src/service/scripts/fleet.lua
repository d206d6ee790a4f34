-- fleet.lua: every change to a fleet's state. Redis runs it atomically, and its clock is the only one that counts.
-- docs/fleet.md lists the keys.
local P, GROUP = 'anneal:1:', 'workers'
local LEASE, LINGER, HOUR = 30000, 60000, 3600000 -- milliseconds
local PREFIX_LIFE, PREFERRED_WAIT, MOST_DEATHS = 600000, 400, 3
local call = redis.call
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local ops = {}

-- What an_redis_fetch reads.
local function value(key)
  return {key, call('LLEN', key), call('LINDEX', key, 0)}
end

local function total(name, change)
  return call('HINCRBY', P .. 'totals', name, change)
end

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

-- The end of a job

local function read(id)
  local fields, job = call('HGETALL', P .. 'job:' .. id), {id = id, key = P .. 'job:' .. id}
  for i = 1, #fields, 2 do job[fields[i]] = fields[i + 1] end
  return job.state and job
end

local function has_ended(job)
  return job.state ~= 'queued' and job.state ~= 'executing'
end

local function discard(queue, entry)
  call('XACK', P .. 'queue:' .. queue, GROUP, entry)
  call('XDEL', P .. 'queue:' .. queue, entry)
end

local function append(job, queue)
  if job.entry then discard(job.queue, job.entry) end
  job.queue, job.entry = queue, call('XADD', P .. 'queue:' .. queue, '*', 'job', job.id)
  call('HSET', job.key, 'queue', queue, 'entry', job.entry, 'turn', (job.turn or 0) + 1, 'appended', now)
end

local function forget(job)
  call('UNLINK', job.key, P .. 'events:' .. job.id, job.out or job.key)
end

local function prune()
  local limits = call('HMGET', P .. 'totals', 'keep', 'keep_ms', 'keep_bytes')
  while true do
    local id = call('LINDEX', P .. 'finished', 0)
    local job = id and read(id)
    if not id or (job and call('LLEN', P .. 'finished') <= tonumber(limits[1]) and now - job.ended < tonumber(limits[2])
        and total('finished_bytes', 0) <= tonumber(limits[3])) then return end
    call('LPOP', P .. 'finished')
    if job then
      total('finished_bytes', 0 - job.out_bytes)
      forget(job)
    end
  end
end

-- Every job ends through this, and no caller gets here with one that has.
local function retire(job)
  discard(job.queue, job.entry)
  call('UNLINK', P .. 'in:' .. job.id)
  call('SREM', P .. 'executing', job.id)
  for slot = 1, job.slots do call('ZREM', P .. 'pending', job.id .. slot) end
end

local function tell(job, message)
  if call('RPUSH', P .. 'events:' .. job.id, message) == 1 then call('PEXPIRE', P .. 'events:' .. job.id, LEASE) end
end

local function close(job, state, out, bytes)
  retire(job)
  job.state, job.out = state, out
  call('HSET', job.key, 'state', state, 'out', out, 'out_bytes', bytes, 'ended', now)
  if not job.kept then
    tell(job, '')
    for _, key in ipairs({job.key, out, P .. 'events:' .. job.id}) do call('PEXPIRE', key, 10 * LEASE) end
    return
  end
  call('PERSIST', out)
  call('RPUSH', P .. 'finished', job.id)
  release(job.source)
  total('waiting', -1)
  total('waiting_bytes', 0 - job.bytes)
  total('finished_bytes', bytes)
end

local function fail(job, reason, message)
  local out = P .. 'out:' .. job.id
  call('RPUSH', out, cjson.encode({reason = reason, message = message}) .. '\0')
  close(job, 'failed', out, 0)
end

local function is_orphan(job)
  return job.state == 'executing' and now > tonumber(job.alive_until)
end

-- The job, after whatever the passing of time has done to it.
local function settled(id)
  local job = read(id)
  if not job or has_ended(job) then return job end
  if job.deadline and now >= tonumber(job.deadline) then
    fail(job, 'deadline_passed', 'the deadline passed')
  elseif is_orphan(job) and job.spoke then
    fail(job, 'device_failed', 'the worker was lost in the middle of the reply')
  elseif is_orphan(job) and job.deaths + 1 >= MOST_DEATHS then
    fail(job, 'device_failed', MOST_DEATHS .. ' workers died while they ran this job, so it is not tried again')
  end
  return job
end

local function sweep()
  for _, slot in ipairs(call('ZRANGEBYSCORE', P .. 'pending', '-inf', now)) do
    settled(string.sub(slot, 1, 32))
    call('ZREM', P .. 'pending', slot)
    call('SREM', P .. 'executing', string.sub(slot, 1, 32))
  end
end

-- A front's side of a job

local function is_served(queue, worker)
  if worker then return tonumber(call('ZSCORE', P .. 'serves:' .. queue, worker) or 0) > now end
  return call('ZCOUNT', P .. 'serves:' .. queue, now, '+inf') > 0
end

-- One that a front waits for lasts only while that front renews it.
local function renew(job)
  for slot = 1, job.slots do call('ZADD', P .. 'pending', now + LEASE, job.id .. slot) end
  call('PEXPIRE', job.key, LEASE)
  call('PEXPIRE', P .. 'in:' .. job.id, LEASE)
  if job.spoke then call('PEXPIRE', P .. 'events:' .. job.id, LEASE) end
  local left = job.source and call('PTTL', P .. 'source:' .. job.source) or -1
  if left >= 0 and left < LINGER then call('PEXPIRE', P .. 'source:' .. job.source, LINGER) end
end

local function keep(job, order)
  call('PERSIST', P .. 'in:' .. job.id)
  call('HSET', job.key, 'kept', 1, 'bytes', order.bytes)
  call('HSET', P .. 'totals', 'keep', order.keep, 'keep_ms', order.keep_ms, 'keep_bytes', order.keep_bytes)
  call('ZADD', P .. 'pending', order.timeout_ms and now + order.timeout_ms or '+inf', job.id .. 1)
  hold(job.source)
  total('waiting', 1)
  total('waiting_bytes', order.bytes)
end

local function preferred(queue, prefixes)
  for _, prefix in ipairs(prefixes or {}) do
    local worker = call('GET', P .. 'prefix:' .. prefix)
    if worker and is_served(queue, worker) then return 'worker:' .. worker end
  end
  return queue
end

local function refusal(order, queue)
  if not queue then return call('EXISTS', P .. 'serves:' .. order.queues[1]) == 1 and 'nobody' or 'unheard' end
  if order.source and call('EXISTS', P .. 'source:' .. order.source) == 0 then return 'gone' end
  if order.slots > 0 and call('ZCARD', P .. 'pending') + order.slots > order.most then return 'full' end
  local waiting = order.keep and total('waiting_bytes', 0) or 0
  if waiting > 0 and waiting + order.bytes > order.keep_bytes then return 'heavy' end
end

function ops.enqueue(id, text, last)
  local order, queue = cjson.decode(text), nil
  for _, name in ipairs(order.queues) do queue = queue or (is_served(name) and name) end
  local refused = refusal(order, queue)
  if refused == 'full' or refused == 'heavy' then
    sweep()
    refused = refusal(order, queue)
  end
  if refused == 'full' then total('refused', 1) end
  if refused then
    call('UNLINK', P .. 'in:' .. id)
    return refused
  end
  local job = {id = id, key = P .. 'job:' .. id, slots = order.slots, source = order.source}
  local fields = {'state', 'queued', 'shared', queue, 'slots', order.slots, 'deaths', 0}
  order.deadline = order.timeout_ms and now + order.timeout_ms
  for _, name in ipairs({'source', 'backend', 'counted_in', 'deadline'}) do
    if order[name] then fields[#fields + 1] = name; fields[#fields + 1] = order[name] end
  end
  call('RPUSH', P .. 'in:' .. id, last)
  call('HSET', job.key, unpack(fields))
  append(job, preferred(queue, order.prefixes))
  total('admitted', order.slots)
  if order.keep then keep(job, order) else renew(job) end
  return 'queued'
end

-- Gives 0 if the job is lost.
function ops.await(id)
  local job = settled(id)
  if not job then return call('PEXPIRE', P .. 'events:' .. id, LEASE) end
  if has_ended(job) then return 1 end
  renew(job)
  if (job.state == 'queued' or is_orphan(job)) and not is_served(job.shared) then
    fail(job, 'unavailable', 'every worker that could take this has gone')
  elseif job.queue ~= job.shared and (is_orphan(job) or job.state == 'queued' and now > job.appended + PREFERRED_WAIT) then
    append(job, job.shared)
  end
  return 1
end

function ops.collect(id)
  local job = read(id)
  local out = job and job.out and value(job.out)
  if out and out[2] == 1 then forget(job) end
  return out
end

function ops.abandon(id)
  local job = read(id)
  if job and not has_ended(job) then close(job, 'cancelled', P .. 'out:' .. id, 0) end
  forget(job or {id = id, key = P .. 'job:' .. id})
end

function ops.submission(id, cancel)
  prune()
  local job = settled(id)
  if not job or not job.kept then return end
  if cancel == '1' and not has_ended(job) then close(job, 'cancelled', P .. 'out:' .. id, 0) end
  return {job.state, job.backend, job.out and value(job.out)}
end

function ops.status()
  sweep()
  prune()
  local workers = {}
  for _, worker in ipairs(call('ZRANGEBYSCORE', P .. 'workers', now, '+inf')) do
    workers[#workers + 1] = call('GET', P .. 'worker:' .. worker) or nil
  end
  return {workers, call('ZCARD', P .. 'pending'), call('SCARD', P .. 'executing'), total('admitted', 0),
          total('refused', 0), call('ZCARD', P .. 'kernels'), call('ZCARD', P .. 'models'), total('kernel_bytes', 0),
          total('waiting', 0) + call('LLEN', P .. 'finished')}
end

-- A worker's side

local function enrol(key, worker, life)
  call('ZREMRANGEBYSCORE', key, '-inf', now)
  call('ZADD', key, now + life, worker)
  call('PEXPIRE', key, 24 * HOUR)
end

-- With a life of 0, it leaves.
function ops.announce(worker, text, queues, life)
  life = tonumber(life)
  call('SET', P .. 'worker:' .. worker, text, 'PX', life + 1)
  enrol(P .. 'workers', worker, life - 1)
  for _, queue in ipairs(cjson.decode(queues)) do
    redis.pcall('XGROUP', 'CREATE', P .. 'queue:' .. queue, GROUP, 0, 'MKSTREAM')
    if queue ~= 'worker:' .. worker then enrol(P .. 'serves:' .. queue, worker, life - 1) end
  end
  call('PEXPIRE', P .. 'queue:worker:' .. worker, life + LINGER)
  sweep()
  prune()
end

-- An entry whose worker has been silent for so long, shaped as XREADGROUP would give it.
function ops.take_over(worker, queues, silence)
  for _, queue in ipairs(cjson.decode(queues)) do
    local key, cursor = P .. 'queue:' .. queue, '0-0'
    repeat
      local page = call('XAUTOCLAIM', key, GROUP, worker, silence, cursor, 'COUNT', 1)
      if page[2][1] then return {{key, page[2]}} end
      cursor = page[1]
    until cursor == '0-0'
    for _, consumer in ipairs(call('XINFO', 'CONSUMERS', key, GROUP)) do
      if consumer[4] == 0 and consumer[6] > HOUR then call('XGROUP', 'DELCONSUMER', key, GROUP, consumer[2]) end
    end
  end
end

-- Gives the turn, without which the job cannot be changed; the time left; if this is a takeover, the deaths so far; and the order.
function ops.start(queue, entry, id, worker, life)
  local job = settled(id)
  if not job or has_ended(job) or job.queue ~= queue or job.entry ~= entry then return discard(queue, entry) end
  local owner = call('XPENDING', P .. 'queue:' .. queue, GROUP, entry, entry, 1)[1]
  if not owner or owner[2] ~= worker then return end
  local deaths = job.deaths + (job.state == 'executing' and 1 or 0)
  call('HSET', job.key, 'state', 'executing', 'worker', worker, 'turn', job.turn + 1, 'deaths', deaths,
       'alive_until', now + life)
  if job.slots ~= '0' then call('SADD', P .. 'executing', id) end
  return {job.turn + 1, job.deadline and job.deadline - now or -1, job.state == 'executing' and deaths or 0,
          value(P .. 'in:' .. id)}
end

local function owned(id, turn)
  local job = read(id)
  return job and job.turn == turn and job.state == 'executing' and job
end

-- XCLAIM alone would take back a job that another worker has started.
function ops.beat(id, turn, life)
  local job = owned(id, turn)
  if not job then return 0 end
  call('XCLAIM', P .. 'queue:' .. job.queue, GROUP, job.worker, 0, job.entry, 'JUSTID')
  call('HSET', job.key, 'alive_until', now + life)
  return 1
end

function ops.emit(id, turn, bytes)
  local job = owned(id, turn)
  if not job then return 0 end
  if not job.spoke then call('HSET', job.key, 'spoke', 1) end
  tell(job, bytes)
  return 1
end

function ops.hold_prefixes(worker, prefixes)
  for _, prefix in ipairs(cjson.decode(prefixes)) do call('SET', P .. 'prefix:' .. prefix, worker, 'PX', PREFIX_LIFE) end
end

function ops.give_back(id, turn)
  local job = owned(id, turn)
  if not job then return end
  if job.spoke then return fail(job, 'unavailable', 'the worker was shut down in the middle of the reply') end
  call('HSET', job.key, 'state', 'queued')
  call('SREM', P .. 'executing', id)
  append(job, job.shared)
end

function ops.finish(id, turn, state, out, last, bytes, microseconds)
  local job = owned(id, turn)
  if not job then return call('UNLINK', out) * 0 end
  if job.kept or call('EXISTS', out) == 1 then
    call('RPUSH', out, last)
    close(job, state, out, bytes)
  else -- a small result goes straight to the front that waits for it
    retire(job)
    call('DEL', job.key)
    tell(job, '=' .. last)
  end
  local entry = job.counted_in and P .. job.counted_in
  if entry and call('HGET', entry, 'source') == job.source then
    call('HINCRBY', entry, state, 1)
    call('HINCRBY', entry, state .. '_us', microseconds)
    call('HSET', entry, 'last_ms', now)
  end
  if job.kept then prune() end
  return 1
end

return ops[ARGV[1]](unpack(ARGV, 2))
