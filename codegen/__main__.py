import sys

from codegen.generate import generate
from codegen.model import GeneratorError

try:
    for path, text in generate().items():
        path.write_text(text)
except GeneratorError as error:
    sys.exit(str(error))
