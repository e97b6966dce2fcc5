// A body is a position and a mass.
typedef struct {
    float dt, softening;
    float4 wind;
} World;

float4 pull(World world, float4 own, float4 other) {
    float3 way = other.xyz - own.xyz;
    float nearness = rsqrt(dot(way, way) + world.softening);
    return (float4)(way * other.w * nearness * nearness * nearness, 0);
}

__kernel void nbody_plain(World world, __global const float4 *bodies, __global float4 *velocities) {
    float4 own = bodies[get_global_id(0)], force = world.wind;
    for (int i = 0; i < get_global_size(0); i++) force += pull(world, own, bodies[i]);
    velocities[get_global_id(0)] += world.dt * force;
}

// A work-group loads GROUP bodies at a time, and shares them through local memory.
__kernel void nbody(World world, __global const float4 *bodies, __global float4 *velocities) {
    __local float4 tile[GROUP];
    float4 own = bodies[get_global_id(0)], force = world.wind;
    for (int first = 0; first < get_global_size(0); first += GROUP) {
        tile[get_local_id(0)] = bodies[first + get_local_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < GROUP; i++) force += pull(world, own, tile[i]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    velocities[get_global_id(0)] += world.dt * force;
}
