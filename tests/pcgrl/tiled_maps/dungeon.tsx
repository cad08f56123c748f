<?xml version="1.0" encoding="UTF-8"?>
<tileset version="1.8" tiledversion="1.8.2" name="dungeon" tilewidth="16" tileheight="16" tilecount="7" columns="7">
 <image source="art.png" width="112" height="16"/>
 <tile id="0" type="door"/>
 <tile id="1" type="solid"/>
 <tile id="2" type="key"/>
 <tile id="3" type="empty"/>
 <tile id="4" type="player"/>
 <tile id="5" type="bat"/>
</tileset>
