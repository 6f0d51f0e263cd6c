-- Commits a group of batches in order, each only if all its conditions hold,
-- and returns a y or an n for each. Redis cannot roll back, so nothing may
-- fail after the first write.
--
-- KEYS: the group's marker, the log, its head, the set of indexes, then the
-- keys of each step. ARGV: a verb and two operands for each step. A batch
-- starts by saying how many keys and steps it has, and its checks come first.
local marker, log, head, indexes = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local call = redis.call

-- The client sends a group again when the reply is lost. The repeat writes
-- too, so that a WAIT behind it covers the first attempt.
if call('PEXPIRE', marker, 60000) == 1 then
  return call('GET', marker)
end

local k, i = 4, 1
local function key()
  k = k + 1
  return KEYS[k]
end

local outcomes, keysEnd, stepsEnd = {}, 0, 0
while ARGV[i] do
  local verb, a, b = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  i = i + 3
  if verb == 'check' then
    if call('GETRANGE', key(), '0', b) ~= a then
      outcomes[#outcomes], k, i = 'n', keysEnd, stepsEnd
    end
  elseif verb == 'batch' then
    outcomes[#outcomes + 1], keysEnd, stepsEnd = 'y', k + a, i + 3 * b
  elseif verb == 'set' and b == '0' then
    call('SET', key(), a)
  elseif verb == 'set' then
    call('SET', key(), a, 'PXAT', b)
  elseif verb == 'delete' then
    call('DEL', key())
  elseif verb == 'add' then
    local index, expiry = key(), key()
    call('ZADD', index, '0', a)
    if b == '0' then
      call('ZREM', expiry, a)
    else
      call('ZADD', expiry, b, a)
      call('SADD', indexes, index)
    end
  elseif verb == 'remove' then
    call('ZREM', key(), a)
    call('ZREM', key(), a)
  else
    call('XADD', log, string.format('%d-0', call('INCR', head)), 'v', a)
  end
end
outcomes = table.concat(outcomes)
call('SET', marker, outcomes, 'PX', 60000)
return outcomes
