-- common.lua: the start of each script, which is several of these files joined. Redis runs a script atomically, and its
-- clock is the only one that counts. A call names a function in `ops`. docs/fleet.md lists the keys.
local P = 'anneal:1:'
local LINGER, HOUR = 60000, 3600000 -- milliseconds
local call = redis.call
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local ops = {}

-- What an_redis_value_fetch reads.
local function value(key)
  return {key, call('LLEN', key), call('LINDEX', key, 0)}
end

local function total(name, change)
  return call('HINCRBY', P .. 'totals', name, change)
end
