"""Write the C source of the cffi module. Usage: generate_module.py HEADER... OUTPUT."""

import re
import sys
from pathlib import Path

import cffi


def declarations(header: Path) -> str:
    """Return the header without the preprocessor lines and C++ guards that cffi cannot parse."""
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", header.read_text("utf-8"), flags=re.DOTALL)
    return re.sub(r"^#.*$", "", text, flags=re.MULTILINE)


def main() -> None:
    """Generate the module from the command line's headers."""
    *headers, output = map(Path, sys.argv[1:])
    builder = cffi.FFI()
    for header in headers:
        builder.cdef(declarations(header))
    builder.cdef('extern "Python" int check_signals(void);')
    builder.cdef("void watch_signals(unsigned long main_thread);")
    builder.set_source("elmark._elmark", '#include "signals.h"')
    builder.emit_c_code(str(output))


if __name__ == "__main__":
    main()
