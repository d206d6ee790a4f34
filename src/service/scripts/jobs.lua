-- jobs.lua: how a job waits, ends and is forgotten.
local GROUP, LEASE, MOST_DEATHS = 'workers', 30000, 3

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
