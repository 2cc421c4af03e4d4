from .language import embed_instructions as embed_instructions
from .loading import load_policy as load_policy
from .results import TrainingResults as TrainingResults
from .run import train as train
