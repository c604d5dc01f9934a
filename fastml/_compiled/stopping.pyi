from fastml.reference.stopping import cost_noise as cost_noise
from fastml.reference.stopping import is_small as is_small
from fastml.reference.stopping import judge_step as judge_step
from fastml.reference.stopping import next_length as next_length
