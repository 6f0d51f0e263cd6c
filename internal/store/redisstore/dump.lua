-- Runs at the start of each commit. While a dump is under way, it notes what the
-- records and members that are about to change were when the dump began.
--
-- The last key is the hash of notes. A note is the expiry, a colon and the
-- value, or is empty for something that did not exist.
local notes = KEYS[#KEYS]
if redis.call('EXISTS', notes) == 1 then
  local function note(field, expires, value)
    redis.call('HSETNX', notes, field, value and string.format('%d:', math.max(expires, 0)) .. value or '')
  end
  local k = 5
  for i = 1, #ARGV, 3 do
    local verb, key = ARGV[i], KEYS[k]
    if verb == 'check' then
      k = k + 1
    elseif verb == 'set' or verb == 'delete' then
      note(key, redis.call('PEXPIRETIME', key), redis.call('GET', key))
      k = k + 1
    elseif verb == 'add' or verb == 'remove' then
      local name = ARGV[i + 1]
      note(key .. '\0' .. name, redis.call('ZSCORE', KEYS[k + 1], name) or 0, redis.call('ZSCORE', key, name) and '')
      k = k + 2
    end
  end
end

