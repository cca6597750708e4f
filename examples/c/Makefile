# Builds the examples against an installed elmark, in the current folder.
#   make check            runs them too
#   make check STATIC=1   links libelmark.a
VPATH := $(dir $(MAKEFILE_LIST))
PROGRAMS := cell_viterbi baum_welch decode_stream elm_lapack
PYTHON ?= python3

CFLAGS ?= -std=c11 -O2 -Wall -Wextra -pedantic
CPPFLAGS += -I. $(shell pkg-config --cflags elmark)
ifdef STATIC
LDLIBS += $(patsubst -lelmark,-l:libelmark.a,$(shell pkg-config --static --libs elmark))
else
LDLIBS += $(shell pkg-config --libs elmark) -Wl,-rpath,$(shell pkg-config --variable=libdir elmark)
endif

.PHONY: all check
all: $(PROGRAMS)

check: all
	./cell_viterbi
	./baum_welch
	./decode_stream < readings.txt > decoded.txt
	diff decoded.txt expected.txt
	./elm_lapack

$(PROGRAMS): %: %.c check.h
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $< $(LDLIBS) -o $@

decode_stream: pump.h
elm_lapack: LDLIBS += $(shell pkg-config --libs lapacke)

pump.h: export_pump.py
	$(PYTHON) $<
