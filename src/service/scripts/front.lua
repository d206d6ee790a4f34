-- front.lua: a front's side of a job.
local PREFERRED_WAIT = 400

local function is_served(queue)
  return call('ZCOUNT', P .. 'serves:' .. queue, now, '+inf') > 0
end

-- One that a front waits for lasts only while that front renews it.
local function renew(job)
  call('PEXPIRE', job.key, LEASE) -- first, since a Redis that is full lets a script go on once it has written
  for slot = 1, job.slots do call('ZADD', P .. 'pending', now + LEASE, job.id .. slot) end
  call('PEXPIRE', P .. 'in:' .. job.id, LEASE)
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

local function is_claimed(name)
  return call('PUBSUB', 'NUMSUB', P .. 'prefix:' .. name)[2] > 0
end

-- Redis logs a script's writes and not its arguments, so the prefixes stay off its disk.
local function preferred(queue, prefixes)
  for _, prefix in ipairs(prefixes or {}) do
    local workers = is_claimed(prefix) and call('ZRANGEBYSCORE', P .. 'serves:' .. queue, now + 1, '+inf') or {}
    for _, worker in ipairs(workers) do
      if is_claimed(prefix .. ':' .. worker) then return 'worker:' .. worker end
    end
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

-- Redis refuses this whenever it would refuse a job. The key never exists, so nothing changes and nothing is logged.
function ops.probe()
  call('SET', P .. 'probe', '', 'XX')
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
