-- For wrk: posts the script's argument, if there is one, and prints the count of each status as JSON.
local threads = {}

function setup(thread) table.insert(threads, thread) end

function init(args)
    statuses = {}
    if args[1] then wrk.method, wrk.body = "POST", args[1] end
end

function response(status) statuses[status] = (statuses[status] or 0) + 1 end

function done(summary)
    local errors = summary.errors
    io.write(string.format('\n{"seconds": %f', summary.duration / 1e6))
    for status, count in pairs(threads[1]:get("statuses")) do io.write(string.format(', "%d": %d', status, count)) end
    io.write(string.format(', "broken": %d}\n', errors.connect + errors.read + errors.write + errors.timeout))
end
