/* The texture unit, and surfaces. Its arithmetic is fitted to an H200's: positions and weights have 8 bits after the
 * point.
 *
 * The operands are any results, the object, three coordinates, and then the level of detail or the values to write.
 */
#include "machine.h"
#include "rounding.h"

enum { ONE = 256, NORMALIZED_ONE = 1 << 21 /* a normalized coordinate is cut to this many steps */, FAR = 1 << 30 };
enum { SAMPLE = -2, FETCH = -1 };   /* a texture step's first setting; or else the channel to gather */
enum { TRAPS, CLAMPS, GIVES_ZERO }; /* a surface step's variant */

typedef struct Texture {
    u64 handle;
    bool is_surface;
    Image *image;
} Texture;

/* One lane's read. */
typedef struct {
    Warp *warp;
    const Step *step;
    const Image *image;
    int lane;
    Taint *taint;
} Unit;

static const Image *image_of(Warp *warp, const Step *step, u64 handle, bool is_surface, int lane) {
    Launch *launch = warp->launch;
    for (u32 position = 0; position < launch->textures.count; position++) {
        const Texture *known = &launch->textures.items[position];
        if (known->handle == handle && known->is_surface == is_surface) return known->image;
    }
    Image *image = claim(launch, sizeof *image);
    obey(launch, launch->host.image(launch->host.self, handle, is_surface, finding_at(warp, step, lane)->place, image));
    *APPEND(launch, launch->textures) = (Texture){handle, is_surface, image};
    return image;
}

static _Noreturn void refuse(const Unit *unit, const char *error, const char *problem) {
    finding_at(unit->warp, unit->step, unit->lane);
    report(unit->warp, error, "%s", problem);
}

static u64 offset_in(const Level *level, s64 x_bytes, s64 y, s64 z) {
    return level->start + (z * level->extent[1] + y) * level->pitch + x_bytes;
}

static const u8 *read_bytes(const Unit *unit, const Level *level, u64 offset, u32 size) {
    u8 any = !level->memory.marks || !unit->warp->launch->plan.checks_uninitialized;
    for (u32 byte = 0; !any && byte < size; byte++) any = level->memory.marks[offset + byte];
    if (!any) {
        unit->taint->lanes |= BIT[unit->lane];
        unit->taint->origins[unit->lane] = origin_at(unit->warp, unit->step, UNWRITTEN, level->memory.base);
    }
    return level->memory.data + offset;
}

static s64 floor_divide(s64 a, s64 b) { return a / b - (a % b < 0); }
static s64 modulo(s64 a, s64 b) { return a - floor_divide(a, b) * b; }
static Format format_of(const Image *image) { return image->channel_size == 2 ? F16 : F32; }
static bool is_scaled(const Image *image) {
    return image->kind != 'f' && image->channel_size < 4 && !image->reads_integers;
}
static double scale_of(const Image *image) { return low_ones(8 * image->channel_size - (image->kind == 'i')); }

static double number_of(const Image *image, u32 bits) {
    int unused = 32 - 8 * image->channel_size;
    if (image->kind == 'f') return unpack(bits, format_of(image));
    return image->kind == 'i' ? (double)((s32)(bits << unused) >> unused) : (double)(bits << unused >> unused);
}

/* An integer format takes the color's bits, not its value. */
static double border_of(const Image *image, int channel) {
    f32 color = image->border[channel];
    if (image->kind == 'f')
        return isfinite(color) ? narrow(fmax(fmin(color, largest(format_of(image))), -largest(format_of(image))),
                                        format_of(image), NEAREST, true)
                               : color;
    if (is_scaled(image)) return rintf(fmaxf(fminf(color, 1), image->kind == 'i' ? -1 : 0) * (f32)scale_of(image));
    return number_of(image, f32_bits(color));
}

static void read_channels(const Unit *unit, const Level *level, const s64 *at, double *channels) {
    const Image *image = unit->image;
    u32 size = image->channels * image->channel_size;
    const u8 *bytes = read_bytes(unit, level, offset_in(level, at[0] * size, at[1], at[2]), size);
    for (int channel = 0; channel < image->channels; channel++) {
        u32 bits = 0;
        memcpy(&bits, bytes + channel * image->channel_size, image->channel_size);
        channels[channel] = number_of(image, bits);
    }
}

static void scale(const Unit *unit, double *channels) {
    const Image *image = unit->image;
    if (!is_scaled(image)) return;
    if (image->is_srgb) refuse(unit, "NotSimulatedError", "the simulator lacks a texture's conversion from sRGB");
    for (int channel = 0; channel < image->channels; channel++)
        channels[channel] = fmax(channels[channel] / scale_of(image), -1);
}

/* The channels at a position, after the address modes. */
static void texel(const Unit *unit, const Level *level, s64 x, s64 y, s64 z, double *channels) {
    const Image *image = unit->image;
    s64 at[] = {x, y, z};
    bool is_inside = true;
    for (int axis = 0; axis < 3; axis++) {
        s64 length = level->extent[axis], index = at[axis];
        AddressMode mode = image->address_modes[axis];
        if (index >= 0 && index < length) continue;
        if (mode == WRAP && image->is_normalized) index = modulo(index, length);
        if (mode == MIRROR && image->is_normalized && (index = modulo(index, 2 * length)) >= length)
            index = 2 * length - 1 - index;
        is_inside &= mode != BORDER;
        at[axis] = clamp(index, 0, length - 1);
    }
    if (is_inside) read_channels(unit, level, at, channels);
    for (int channel = 0; !is_inside && channel < image->channels; channel++)
        channels[channel] = border_of(image, channel);
    scale(unit, channels);
}

static s64 fixed(f32 value, s64 one) { return value != value ? 0 : (s64)floor(fmax(fmin(value, FAR), -FAR) * one); }

/* In texels, times NORMALIZED_ONE. */
static s64 position_along(const Image *image, const Level *level, const f32 *point, int axis) {
    s64 position = fixed(point[axis], NORMALIZED_ONE), period = 2 * NORMALIZED_ONE;
    if (!image->is_normalized) return position;
    AddressMode mode = image->address_modes[axis]; /* nothing is lost by this, and the product can't overflow */
    return (mode == CLAMP || mode == BORDER ? clamp(position, -period, period) : modulo(position, period)) *
           level->extent[axis];
}

/* Where a filter starts, in texels times ONE. Only a 3D array is filtered in depth. */
static void find_corner(const Image *image, const Level *level, const f32 *point, s64 *corner) {
    s64 step = NORMALIZED_ONE / ONE;
    for (int axis = 0; axis < 3; axis++)
        corner[axis] = floor_divide(position_along(image, level, point, axis) + step / 2, step) - ONE / 2;
    if (!image->is_3d) corner[2] = 0;
}

static void check_blends(const Unit *unit) {
    if (unit->image->kind != 'f' && !is_scaled(unit->image))
        refuse(unit, "NotSimulatedError", "the simulator lacks linear filtering of a texture that is read as integers");
}

static s64 share(s64 weight, s64 fraction) { return (weight * fraction + ONE / 2) / ONE; }

static void filter(const Unit *unit, const Level *level, const f32 *point, double *total) {
    const Image *image = unit->image;
    s64 corner[3];
    check_blends(unit);
    find_corner(image, level, point, corner);
    for (int channel = 0; channel < image->channels; channel++) total[channel] = -0.0;
    s64 x = modulo(corner[0], ONE), y = modulo(corner[1], ONE), z = modulo(corner[2], ONE);
    for (int dz = 0; dz < 2; dz++) { /* each split is rounded so that the weights add up to ONE */
        s64 plane = dz ? z : ONE - z, right = share(plane, x), first = share(plane - right, ONE - y),
            last = share(right, y);
        s64 weights[] = {first, plane - right - first, right - last, last};
        for (int which = 0; which < 4; which++) {
            double channels[4];
            if (weights[which] <= 0) continue;
            texel(unit, level, (corner[0] >> 8) + which / 2, (corner[1] >> 8) + which % 2, (corner[2] >> 8) + dz,
                  channels);
            for (int channel = 0; channel < image->channels; channel++)
                total[channel] += channels[channel] * ((double)weights[which] / ONE);
        }
    }
    double steps = image->kind == 'u' ? 65535 : 32767;
    for (int channel = 0; channel < image->channels; channel++)
        total[channel] = image->kind == 'f' ? narrow(total[channel], format_of(image), NEAREST, true)
                                            : floor(total[channel] * steps + 0.5) / steps;
}

static void sample_level(const Unit *unit, const Level *level, const f32 *point, double *channels) {
    s64 at[3];
    for (int axis = 0; axis < 3; axis++)
        at[axis] = floor_divide(position_along(unit->image, level, point, axis), NORMALIZED_ONE);
    if (unit->image->is_filtered)
        filter(unit, level, point, channels);
    else
        texel(unit, level, at[0], at[1], at[2], channels);
}

static void sample(const Unit *unit, const f32 *point, const f32 *detail, double *channels) {
    const Image *image = unit->image;
    double wanted = detail ? fixed(*detail, ONE) + trunc(image->level_bias * ONE) : 0;
    wanted = fmax(fmin(wanted, image->level_range[1] * ONE), image->level_range[0] * ONE);
    s64 steps = fmin(fmax(wanted, 0), (image->level_count - 1) * ONE);
    if (!image->blends_levels) steps = (steps + ONE / 2) / ONE * ONE;
    sample_level(unit, &image->levels[steps / ONE], point, channels);
    if (!(steps % ONE)) return;
    double next[4], weight = (double)(steps % ONE) / ONE;
    check_blends(unit);
    sample_level(unit, &image->levels[steps / ONE + 1], point, next);
    for (int channel = 0; channel < image->channels; channel++)
        channels[channel] = (f32)((f32)channels[channel] * (1 - weight)) + (f32)next[channel] * weight;
}

/* One channel of the four texels that a filter would use. */
static void gather(const Unit *unit, const f32 *point, int channel, double *found) {
    s64 corner[3];
    find_corner(unit->image, unit->image->levels, point, corner);
    for (int which = 0; which < 4; which++) {
        double channels[4] = {0};
        texel(unit, unit->image->levels, (corner[0] >> 8) + (which == 1 || which == 2), (corner[1] >> 8) + (which < 2),
              corner[2] >> 8, channels);
        found[which] = channels[channel];
    }
}

/* From linear memory, beyond which are zeros. */
static void fetch(const Unit *unit, s64 index, double *channels) {
    if (index >= 0 && index < unit->image->levels->extent[0])
        read_channels(unit, unit->image->levels, (s64[]){index, 0, 0}, channels);
    scale(unit, channels);
}

static void deliver(Warp *warp, const Step *step, u8 *registers, u64 (*results)[WARP], const Taint *taint) {
    for (int position = 0; position < step->results; position++) {
        put_narrowed(warp->active, registers, step->operands[position], results[position]);
        set_taint(warp->launch, warp->frame, step->operands[position].row, warp->active, taint);
    }
}

/* Whatever type is asked for, the result has the bits of the texture's own. */
OPERATION(read_texture) {
    u64 results[4][WARP] = {0};
    Taint taint = {0};
    EACH_OF(lane, warp->active) {
        const Image *image = image_of(warp, step, OPERAND(u64, 4)[lane], false, lane);
        Unit unit = {warp, step, image, lane, &taint};
        f32 point[] = {OPERAND(f32, 5)[lane], OPERAND(f32, 6)[lane], OPERAND(f32, 7)[lane]};
        double channels[4] = {0};
        if (image->is_linear != (step->settings[0] == FETCH))
            refuse(&unit, "KernelError",
                   "a texture of linear memory is read with tex1Dfetch(), and no other texture is");
        if (image->is_linear)
            fetch(&unit, OPERAND(s32, 5)[lane], channels);
        else if (step->settings[0] == SAMPLE)
            sample(&unit, point, step->count > 8 ? OPERAND(f32, 8) + lane : NULL, channels);
        else
            gather(&unit, point, step->settings[0], channels);
        for (int channel = 0; channel < 4; channel++)
            results[channel][lane] =
                image->kind == 'f' || is_scaled(image) ? f32_bits(channels[channel]) : (u64)(s64)channels[channel];
    }
    deliver(warp, step, registers, results, &taint);
    return step + 1;
}

/* The offset of a lane's bytes, or -1 if it is to use none. The first coordinate is in bytes, whatever the format. */
static s64 locate_in_surface(Unit *unit, u8 *registers) {
    const Step *step = unit->step;
    const Operand *operands = step->operands + step->results;
    unit->image = image_of(unit->warp, step, ((u64 *)(registers + operands->row))[unit->lane], true, unit->lane);
    const Level *level = unit->image->levels;
    s64 size = step->settings[ELEMENT_SIZE] * step->settings[LENGTH], given[3], at[3];
    s64 limits[] = {((s64)level->pitch / size - 1) * size, level->extent[1] - 1, level->extent[2] - 1};
    bool is_inside = limits[0] >= 0;
    for (int axis = 0; axis < 3; axis++) {
        given[axis] = ((s32 *)(registers + operands[1 + axis].row))[unit->lane];
        at[axis] = clamp(given[axis], 0, limits[axis]);
        is_inside &= at[axis] == given[axis];
    }
#define ACCESS "a surface access of %d bytes at (%d, %d, %d) "
#define PLACE (int)size, (int)given[0], (int)given[1], (int)given[2]
    if (given[0] % size) {
        finding_at(unit->warp, step, unit->lane);
        report(unit->warp, "MisalignedError", ACCESS "is not at a multiple of %d. Its x is in bytes", PLACE, (int)size);
    }
    if (!is_inside && (step->settings[VARIANT] == TRAPS || limits[0] < 0)) {
        finding_at(unit->warp, step, unit->lane);
        report(unit->warp, "OutOfBoundsError",
               ACCESS "is outside the array, which is %d bytes by %d by %d. Its x is in bytes", PLACE,
               (int)level->pitch, (int)level->extent[1], (int)level->extent[2]);
    }
    return is_inside || step->settings[VARIANT] == CLAMPS ? (s64)offset_in(level, at[0], at[1], at[2]) : -1;
}

OPERATION(read_surface) {
    u32 size = step->settings[ELEMENT_SIZE];
    u64 results[4][WARP] = {0};
    Taint taint = {0};
    EACH_OF(lane, warp->active) {
        Unit unit = {warp, step, NULL, lane, &taint};
        s64 offset = locate_in_surface(&unit, registers);
        if (offset < 0) continue;
        const u8 *bytes = read_bytes(&unit, unit.image->levels, offset, size * step->results);
        for (int element = 0; element < step->results; element++)
            memcpy(&results[element][lane], bytes + element * size, size);
    }
    deliver(warp, step, registers, results, &taint);
    return step + 1;
}

OPERATION(write_surface) {
    u32 size = step->settings[ELEMENT_SIZE];
    EACH_OF(lane, warp->active) {
        Unit unit = {warp, step, NULL, lane, NULL};
        s64 offset = locate_in_surface(&unit, registers);
        const Memory *memory = &unit.image->levels->memory;
        for (int element = 0; offset >= 0 && element < step->settings[LENGTH]; element++, offset += size) {
            memcpy(memory->data + offset, OPERAND(u8, 4 + element) + lane * size, size);
            if (memory->marks) memset(memory->marks + offset, WRITTEN, size);
        }
    }
    return step + 1;
}

const Named texture_operations[] = {NAMED(read_texture), NAMED(read_surface), NAMED(write_surface), {0}};
