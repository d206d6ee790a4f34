-- worker.lua: a worker's side of a job.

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

-- Comes before a stream's first event, after which the job cannot begin again.
function ops.speak(id, turn, life)
  if ops.beat(id, turn, life) == 0 then return 0 end
  call('HSET', P .. 'job:' .. id, 'spoke', 1)
  return 1
end

function ops.give_back(id, turn)
  local job = owned(id, turn)
  if not job then return end
  if job.spoke then return fail(job, 'unavailable', 'the worker had to stop in the middle of the reply') end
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
