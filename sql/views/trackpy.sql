-- Each sighting that is on a track, in the columns of trackpy's `link`. The size is the radius of gyration.
SELECT sightings.video, frame, sightings.track AS particle, sightings.x, sightings.y,
    sqrt(sightings.major_axis * sightings.major_axis + sightings.minor_axis * sightings.minor_axis) / 4 AS size,
    sightings.area, tick, time_s, status
FROM sightings JOIN tracks ON sightings.video = tracks.video AND sightings.track = tracks.track
