// What a compiled kernel needs from the scheduler in runtime.cpp.

struct dim3 {
    unsigned x, y, z;
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

struct Value {
    unsigned words[6];
};

// What the lanes of a warp brought to one collective operation. Valid until this thread next waits.
struct Meeting {
    unsigned present;
    const Value* values;
};

struct Argument {
    const void* bytes;
    int size;
    int is_pointer;
};

extern int lane;
extern unsigned char dynamic_shared[];

// Waits for every lane in `mask` that has not exited.
Meeting meet(const char* operation, unsigned mask, const Value& value);
// The tensor cores' m16n8k32 product. A lane brings four words of unsigned rows and two of signed columns.
void add_product(int (&sums)[4], const Value& operands);
// Waits for every thread of the block that has not exited, and counts those with a true vote.
int barrier(bool vote);
// Ends the launch. The message reaches Python as an exception.
[[noreturn]] void fail(const char* format, ...);

template <class Parameter> constexpr bool is_pointer = false;
template <class Target> constexpr bool is_pointer<Target*> = true;

template <class Parameter> Parameter unpack(const Argument* arguments, int place) {
    const Argument& given = arguments[place];
    if (given.size != sizeof(Parameter) || given.is_pointer != is_pointer<Parameter>)
        fail("argument %d is a %s of %d bytes, but the kernel takes a %s of %d", place,
             given.is_pointer ? "pointer" : "value", given.size, is_pointer<Parameter> ? "pointer" : "value",
             int(sizeof(Parameter)));
    Parameter value;
    __builtin_memcpy(&value, given.bytes, sizeof value);
    return value;
}

template <class... Parameters> struct Caller {
    void (*kernel)(Parameters...);
    template <int... Places> void operator()(const Argument* arguments) {
        kernel(unpack<Parameters>(arguments, Places)...);
    }
};

template <class... Parameters> void call(void (*kernel)(Parameters...), const Argument* arguments, int count) {
    constexpr int expected = sizeof...(Parameters);
    if (count != expected) fail("got %d arguments, but the kernel takes %d", count, expected);
    Caller<Parameters...>{kernel}.template operator()<__integer_pack(expected)...>(arguments);
}

}  // namespace emulator
